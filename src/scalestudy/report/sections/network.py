"""How fast is the sync's path?"""

from scalestudy.report.section import Section

SECTION = Section("How fast is the sync's path?", rows=lambda findings: findings.network)
