from logged_bandits.cli.main import main

raise SystemExit(main())
