"""The data that screens and exports show, assembled from the store."""
