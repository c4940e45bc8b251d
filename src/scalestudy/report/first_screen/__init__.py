"""The report's first screen: a verdict, a chart, a table, the largest cause of loss, and the doubts that matter."""
