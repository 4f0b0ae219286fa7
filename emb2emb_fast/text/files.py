from contextlib import contextmanager
import os
@contextmanager
def atomic_write(path):
    tmp=str(path)+".tmp"
    with open(tmp,"wb") as f: yield f
    os.replace(tmp,path)
