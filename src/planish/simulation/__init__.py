"""Made-up surfaces and scanners, whose truth is known. For training, benchmarks and the sample."""
