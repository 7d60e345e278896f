"""`python -m probe` is the `genesis-probe` command."""

from probe.cli import main

raise SystemExit(main())
