# ccache and Redis, in a conda environment that is on the user's PATH.
# after: c

fetch() { conda ~/micromamba/envs/dev ccache=4.14 redis-server=8.8.0; }

build() { cd /tmp && ccache gcc -c ~/src/sum/sum.c; }
