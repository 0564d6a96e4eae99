import sys

from pytest_pmu.cli import main

sys.exit(main())
