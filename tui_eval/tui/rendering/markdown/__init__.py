"""Render Markdown as the rows of a page.

Only markup that gets a visual replacement is removed: headings, bullets, fences, rules, tables,
emphasis and inline code. Everything else is shown verbatim, including links and HTML. Rich's
renderer drops such text and loses the source offsets that highlights need, so only its parser is
used.
"""
