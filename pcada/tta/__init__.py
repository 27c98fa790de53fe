"""Published test-time adaptation methods, which DriftAdapter is measured against."""
