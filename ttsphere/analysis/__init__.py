"""What is made from finished runs and from data: pictures and compressibility."""
