"""Map the columns of a file to fields, for both `init --from` and `import`."""
