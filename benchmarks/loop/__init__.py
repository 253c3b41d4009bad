"""The label, retrain, suggest loop, with a simulated annotator."""
