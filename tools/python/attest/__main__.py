import sys

from attest.program import main

sys.exit(main())
