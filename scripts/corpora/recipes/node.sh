# Node.js where nvm puts it.
# after: home

fetch() { conda ~/.nvm/versions/node/v22.22.3 nodejs=22.22.3; }
