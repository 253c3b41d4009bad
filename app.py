"""What a Space and the Docker image run: the same as `aspectlens serve`."""

import sys

from aspectlens.ui.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "serve")
    main()
