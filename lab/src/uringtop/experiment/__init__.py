"""`uringtop-lab run`: fair experiments that come with their explanation."""
