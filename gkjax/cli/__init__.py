"""The command line: Hydra's config to one call of the public API. Nothing else imports Hydra."""
