"""`python -m essaim` is the `essaim` command."""

import sys

from _essaim import main

sys.exit(main())
