"""All the LLVM code, and the ways in which native loops are compiled."""
