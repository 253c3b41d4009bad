"""The parts of the one trainer, which `aspectlens.services.training.train` puts together."""
