import sys

from emb2emb_fast.cli.main import main

sys.exit(main())
