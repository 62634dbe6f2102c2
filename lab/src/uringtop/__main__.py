import sys

from uringtop.cli import main

sys.exit(main())
