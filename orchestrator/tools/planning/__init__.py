"""Answer an operator's planning questions: capacity, drain plans and the readiness of a segment."""
