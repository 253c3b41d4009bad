"""Trains and scores Lens's image half on frozen SigLIP features."""
