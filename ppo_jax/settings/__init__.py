"""How settings are declared, read from text and resolved. The parts hold the declarations."""
