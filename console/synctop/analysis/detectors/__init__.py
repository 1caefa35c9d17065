"""One detector a file. Each looks at a scene and says what is so now; the tracker makes incidents of that."""

from synctop.analysis.scene import Detector


def new_detectors() -> list[Detector]:
    return []
