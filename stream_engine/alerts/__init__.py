"""Delivers incidents to hooks: a Faust application over the incidents topic.

running       worker, on kafka.subscriber; the one in charge runs a leader session
reading       the session -> incident_event, object_event
deciding      policy (when, by liveness) -> state (whom), which journal keeps in Kafka
delivering    a sender for each hook -> attempt, with hooks, throttle and wording
"""
