"""The layers around a file's text: compression, archives and encodings."""
