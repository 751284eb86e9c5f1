from sandbox_exporter.cli.main import main

raise SystemExit(main())
