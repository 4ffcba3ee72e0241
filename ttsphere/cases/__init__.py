"""Starting states and exact solutions, as functions of position and time."""

from ttsphere.cases.catalogue import CASES, Case, build
from ttsphere.cases.user import from_functions

__all__ = ["CASES", "Case", "build", "from_functions"]
