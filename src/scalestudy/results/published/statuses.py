"""The words by which a table says how a run ended."""

import re

HAS_FINISHED = re.compile(
    r"(?<![a-z])(?:finish(?:ed)?|done|ok|succe[a-z]+|completed?|pass(?:ed)?|measured|no errors?)(?![a-z])",
    re.IGNORECASE,
)
HAS_FAILED = re.compile(
    r"crash|fail|kill|(?<!no )error|oom|out.of|time.?out|cancel|preempt|abort|running|pending|"
    r"(?:\b[ui]n|\bnot[ _-]?)(?:finish|succe|complet)",
    re.IGNORECASE,
)
HAS_NO_MEMORY = re.compile(r"(?:cuda[ _-]?)?(?:oom|out[ _-]?of[ _-]?memory)(?:[ _-]?error)?", re.IGNORECASE)
