"""Read .xlsx and .ods workbooks."""
