"""What controllers do: acknowledge an incident, mute it, and draw a zone. It has no I/O.

    web/action_routes -> the topic NAME.actions -+-> every worker's page
                                                 +-> the alerts worker -> hooks
                                                 +-> ticks unit -> drawn zones in each tick

`record` is one action as the topic has it, and `register` holds all that are in force.
"""
