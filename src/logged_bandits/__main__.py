from logged_bandits.cli.main import console

raise SystemExit(console())
