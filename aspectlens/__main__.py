"""`python -m aspectlens`: the same commands as `aspectlens`."""

from aspectlens.ui.cli.main import main

if __name__ == "__main__":
    main()
