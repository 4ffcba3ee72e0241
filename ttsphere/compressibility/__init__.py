"""How well fields compress as tensor trains. docs/compressibility.md has the definitions."""

from ttsphere.compressibility.archive import SavedTrains, load_trains
from ttsphere.compressibility.study import Study, compress

__all__ = ["SavedTrains", "Study", "compress", "load_trains"]
