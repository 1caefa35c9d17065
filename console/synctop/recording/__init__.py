"""The recording format, and all that reads or writes it. docs/recordings.md describes both its use and its bytes."""

from synctop.recording.anonymizing import Anonymizer, anonymized
from synctop.recording.cutting import cut
from synctop.recording.files import is_recording
from synctop.recording.merging import merge
from synctop.recording.reader import open_recordings
from synctop.recording.recent import RecentStream
from synctop.recording.recorder import Recorder, RecorderStatus, open_recorder
from synctop.recording.writer import RecordingWriter

__all__ = [
    "Anonymizer",
    "RecentStream",
    "Recorder",
    "RecorderStatus",
    "RecordingWriter",
    "anonymized",
    "cut",
    "is_recording",
    "merge",
    "open_recorder",
    "open_recordings",
]
