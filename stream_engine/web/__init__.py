"""The live map and the self-contained report: one page, fed by a server or by its own file.

the document    chronicle, of incident_log, traffic, roads and zones
live            live -> routes, behind access; background serves them for the demo
the report      report
the page        page, of the files in static/
"""
