"""Live feeds for `publish`: an HTTP address that is polled, or an MQTT subscription."""
