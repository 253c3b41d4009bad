"""The five published systems: shipped checkpoints, results and ablation tables."""
