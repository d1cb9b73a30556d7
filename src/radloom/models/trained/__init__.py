"""A trained model: its file, its applicability domain and its formula."""
