---
other:
  - |
    Many error messages and log lines of the conductor have new wording that says what to do
    next. The error codes have not changed. If an alert matches the text of a log line, check
    that it still matches.
