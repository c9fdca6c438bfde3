setInterval(async () => { document.getElementById("status").textContent = JSON.stringify(await (await fetch("?format=json")).json(), null, 2); }, 1000);
