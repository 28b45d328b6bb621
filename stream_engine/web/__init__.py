"""The HTTP listener, and the map: one page, fed by a server or by its own file.

the listener    server, with the routes for monitoring
the document    document, of the map_history analyzer, traffic and zones
the live map    live, status and history -> routes, behind access and tokens; background serves
                them for the demo
a replay's map  report
the page        page, of the files in static/
"""
