# Ends the lab's servers and removes their folder, "$1", once the lab has gone.
# Standard input is a pipe from the lab, which closes however the lab ends.
trap '' HUP INT TERM
read -r _

for record in "$1"/*.pid; do
    read -r signal group <"$record" || continue
    kill -s "$signal" -- "-$group"
    kill -s CONT -- "-$group"
done

# A server may write a last file while it exits.
for _ in 1 2 3 4 5; do
    rm -rf "$1" && break
    sleep 1
done
