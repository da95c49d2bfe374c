"""The index of exams: who is who, which visit, what each scan is, and which is the best."""

from ugac_med.exams.entry import Entry
from ugac_med.exams.exam import Exam
from ugac_med.exams.index import Index, find_exams

__all__ = ["Entry", "Exam", "Index", "find_exams"]
