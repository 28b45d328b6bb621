"""What the Faust applications that follow a pipeline's events share: a worker, on faust_app,
whose agent is fed by an intake."""
