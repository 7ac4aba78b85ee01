"""`task`: a schedule of commands or waypoints, with held joints and pushes, judged segment by segment."""
