"""What policy learners and effect learners share: options, registries, and fitting beside a holdout."""
