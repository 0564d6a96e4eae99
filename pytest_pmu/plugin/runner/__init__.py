"""Running one pass of one test, in whichever process: regions, warm-up and rounds."""
