"""The site suite: `split` against what hosted services run. See docs/measurements/sites.md."""
