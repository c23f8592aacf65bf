"""Task classes only. Each says what it requires and provides, and what its revert does."""
