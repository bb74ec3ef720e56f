"""The function targets. A deployment installs only requirements.txt, so the product is imported from lib/."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "lib"))

from scrubjay.app.handlers import process_runtime

runtime = process_runtime()
