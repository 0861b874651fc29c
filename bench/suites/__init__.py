"""Each module here is a suite: it has a list named CASES, and imports no library that it times until a case runs."""
